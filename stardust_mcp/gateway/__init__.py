"""Routes and clusters, as Traefik polls them."""
