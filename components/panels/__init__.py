"""The result panels, as HTML. Whatever goes into `Markup.format` is escaped."""
