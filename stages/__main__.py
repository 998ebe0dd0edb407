"""`python -m graphmill`, which is how torchrun starts a worker."""

from graphmill.api.cli import main

main()
