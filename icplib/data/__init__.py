"""From the user's table to checked data. Start at `validation`."""
