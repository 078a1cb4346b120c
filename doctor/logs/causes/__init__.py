"""From a log's messages to the rules that explain them."""
