"""The pygame windows, for overseeing and for reviewing."""
