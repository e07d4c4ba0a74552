"""What lasts in `FOLIOCAST_HOME`: its databases and token files, and backups of them."""
