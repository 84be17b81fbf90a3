"""From a schedule to a program: routes, switches, filters, colours and queues."""
