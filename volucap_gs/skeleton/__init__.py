"""Each performer's 3D pose from the rig's images: landmarks, triangulation, identities, and a fitted body."""
