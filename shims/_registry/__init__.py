"""What the shims have declared, and turning them on."""
