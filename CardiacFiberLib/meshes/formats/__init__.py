"""The mesh formats that VTK does not read. Nothing here converts between LPS and RAS."""
