"""Results made visible: figures, the HTML report, and notebook and terminal summaries."""
