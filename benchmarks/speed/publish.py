def publish(f):
    pass
