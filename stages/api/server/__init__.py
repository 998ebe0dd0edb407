"""The HTTP server of `graphmill serve`. It needs the extra `serve`."""
