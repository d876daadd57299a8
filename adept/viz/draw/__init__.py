"""The one renderer, for the widget, the export and the saved notebook."""
