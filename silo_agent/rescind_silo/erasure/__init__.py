"""The silo's part in an erasure: filing the request, destroying old weights, checking the
certificate, and the receipt.
"""
