"""One SM: fetch, warp schedulers, scoreboards and the load-store unit."""
