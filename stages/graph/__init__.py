"""The graph record and its views."""
