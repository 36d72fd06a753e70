"""For use inside other people's trackers. Nothing here imports one."""
