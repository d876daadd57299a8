"""The viewer: the widget, figures and the notebook extension."""
