"""Who may connect: the certificate authority, the console's users, and limits on attempts."""
