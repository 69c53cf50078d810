"""Sign-in and access tokens by OpenID Connect. The libraries are imported only where an issuer is set."""
