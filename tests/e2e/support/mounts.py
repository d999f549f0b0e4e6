"""Commands that run in a mount namespace of their own."""

PRIVATE = ["unshare", "--mount", "--propagation=private"]


def after_mounting(script):
    """Give a prefix that runs the script, and then the command, in one such namespace."""
    return [*PRIVATE, "sh", "-ec", f'{script}\nexec "$@"', "sh"]
