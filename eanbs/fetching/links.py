"""Build request URLs without normalising them, since a signed URL is valid only byte for byte."""

import string
from contextlib import suppress
from urllib.parse import quote, urljoin, urlsplit

from yarl import URL


def as_written(link: str) -> URL:
    """Parse a link, percent-encoding only what HTTP requires. `&amp;` becomes `&`, since Reddit escapes HTML."""
    parts = urlsplit(link.replace("&amp;", "&"))
    path, query = (quote(each, safe=string.punctuation, errors="surrogateescape") for each in (parts.path, parts.query))
    authority = URL(f"{parts.scheme}://{parts.netloc}").raw_authority
    return URL.build(scheme=parts.scheme, authority=authority, path=path, query_string=query, encoded=True)


def redirected(url: URL, location: str) -> URL:
    """Resolve a redirect's `Location`. Only a relative path goes through `urljoin`, which also normalises it."""
    if location.startswith("/"):
        return as_written(f"{url.scheme}:{location}" if location.startswith("//") else f"{url.origin()}{location}")
    return as_written(location if urlsplit(location).scheme else urljoin(str(url), location))


def host_of(link: str) -> str:
    """Return a link's host, with its port if it has one."""
    with suppress(ValueError):
        return urlsplit(link).netloc.rpartition("@")[2].lower()
    return ""
