"""The operator's console: server-rendered pages over `Operations`, with nothing from outside."""
