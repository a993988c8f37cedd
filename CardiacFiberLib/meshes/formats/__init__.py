"""The mesh formats that are not left to VTK. Nothing here converts between LPS and RAS."""
