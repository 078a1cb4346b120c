"""The report's data and its renderings: terminal, JSON, SARIF, Markdown and HTML."""
