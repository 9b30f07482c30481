"""One scripted investigation, played through ousast and through the peer."""
