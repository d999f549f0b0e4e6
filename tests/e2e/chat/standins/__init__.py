"""Stand-ins for the chat vendors. Each speaks as its vendor does, and refuses what that would."""
