"""What every domain stands on: the actor, masking, encryption, leases and notifications."""
