"""Further methods, which run only when they are asked for and decide no verdict."""
