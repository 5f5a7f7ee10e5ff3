"""How a layout is drawn: for the terminal, as Markdown, as HTML or as JUnit XML."""
