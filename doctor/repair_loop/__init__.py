"""What doctor does when a trial fails: localise, try another treatment, reduce."""
