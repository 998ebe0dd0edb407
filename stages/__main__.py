"""`python -m graphmill`, for torchrun and for an environment whose scripts are not on the path."""

from .api.cli import main

if __name__ == "__main__":
    main()
