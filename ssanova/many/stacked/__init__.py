"""The search and the tests of a single fit, done for a stack of responses at once.

Every array has a first axis for the responses. The stack follows only the search's usual course. A response
that needs anything else is not `vouched` for, and gets a fit of its own.
"""
