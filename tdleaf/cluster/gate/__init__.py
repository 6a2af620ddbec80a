"""The one port that faces the network: its TLS server, client, tunnel and tokens."""
