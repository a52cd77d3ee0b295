"""The inference side of perfbisect. It never imports the driver."""
