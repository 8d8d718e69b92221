"""The sweep folder: plans, shards and failures. Nothing here unpickles or imports what it reads."""
