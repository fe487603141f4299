def provide(service, app, address, **fields):
    return service.providers.create(app=app, client=address[-50:], address=address, **fields)
