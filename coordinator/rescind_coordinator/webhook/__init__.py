"""The webhook, which tells another system of the Overview's alerts.

`sender` finds what has changed and delivers it. `messages` words and signs it.
"""
