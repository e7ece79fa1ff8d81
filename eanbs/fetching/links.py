"""Turn a link into what is asked for. A signed link is good only byte for byte."""

import string
from contextlib import suppress
from urllib.parse import quote, urljoin, urlsplit

from yarl import URL


def as_written(link: str) -> URL:
    """Escape only what a request cannot hold. Reddit, like any page, writes `&amp;` for `&`."""
    parts = urlsplit(link.replace("&amp;", "&"))
    path, query = (quote(each, safe=string.punctuation, errors="surrogateescape") for each in (parts.path, parts.query))
    authority = URL(f"{parts.scheme}://{parts.netloc}").raw_authority
    return URL.build(scheme=parts.scheme, authority=authority, path=path, query_string=query, encoded=True)


def redirected(url: URL, location: str) -> URL:
    """Only a relative path is joined by the usual rules, since those also tidy it."""
    if location.startswith("/"):
        return as_written(f"{url.scheme}:{location}" if location.startswith("//") else f"{url.origin()}{location}")
    return as_written(location if urlsplit(location).scheme else urljoin(str(url), location))


def host_of(link: str) -> str:
    """Name the server that a link leads to, with its port if it has one."""
    with suppress(ValueError):
        return urlsplit(link).netloc.rpartition("@")[2].lower()
    return ""
