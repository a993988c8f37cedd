"""Running slow work in a worker process, and installing the packages that it needs."""
