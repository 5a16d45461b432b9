"""The silo's part in an erasure. The unlearning itself goes through the gate, as training does.

In order: `requests` files the request, and `suppression_list` takes the person out of use.
`sealing` destroys the old weights. `certificates` checks the coordinator's certificate. `receipts`
stores it, with the text for the person from `receipt_text`.
"""
