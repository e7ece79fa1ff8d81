"""Read, decode and check images and videos."""
