"""Who may connect: the certificate authority (`ca`), the console's `users`, and `rate_limit`."""
