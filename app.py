"""The Space's entry point: `python app.py` starts the page."""

from notebook_builder.page_loader import import_page

if __name__ == "__main__":
    import_page().serve(None, None)
