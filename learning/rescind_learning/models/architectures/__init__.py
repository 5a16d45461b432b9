"""The built-in architectures. No layer mixes examples, and none holds a buffer.

Stored models name these layers, so an architecture that was released never changes.
"""
