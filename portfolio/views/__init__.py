"""What the web page shows, in a browser or in a chat. `questions` has all that the page can ask."""
