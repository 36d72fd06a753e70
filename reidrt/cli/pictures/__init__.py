"""Pictures for the command line. They are drawn without pyplot, so they need no screen.

Matplotlib is slow to import, so a command imports these only when it draws.
"""
