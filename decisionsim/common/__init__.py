"""What every layer may use: errors, safe writes, the cache folder and command-line habits."""
