"""The tables of a desk's two databases, as numbered migrations.

The marks have a database of their own, so that the transaction that adds a day never blocks a mark.
"""

_POSTS_1 = """
CREATE TABLE days (day TEXT PRIMARY KEY, budget INTEGER, text_encoder TEXT, copy_encoder TEXT);
CREATE TABLE files (key TEXT PRIMARY KEY, picture TEXT, words TEXT);
CREATE TABLE stills (number INTEGER PRIMARY KEY, key TEXT, file TEXT, words TEXT, embedding BLOB);
CREATE INDEX stills_by_file ON stills (file);
CREATE TABLE items (
    id INTEGER PRIMARY KEY, key TEXT UNIQUE, claim INTEGER, line TEXT, copy_of TEXT,
    p_fake REAL, verdict TEXT, familiar INTEGER, agreement REAL, image_problem TEXT, model TEXT,
    files TEXT, pictures TEXT, words TEXT, text TEXT, seen TEXT
);
CREATE INDEX items_by_claim ON items (claim, key, copy_of);
CREATE INDEX items_by_line ON items (line);
CREATE TABLE wordings (item INTEGER, is_first INTEGER, signature BLOB);
CREATE INDEX wordings_by_item ON wordings (item);
CREATE TABLE posts (
    item INTEGER, id TEXT, created_at TEXT, event TEXT, url TEXT, reach INTEGER, UNIQUE (item, id, created_at)
);
CREATE INDEX posts_by_id ON posts (id);
CREATE TABLE claims (
    id INTEGER PRIMARY KEY, card INTEGER, day TEXT, posts INTEGER, reach INTEGER, prior REAL, priority REAL,
    matches TEXT, why TEXT, text_encoder TEXT, vector BLOB
);
CREATE INDEX claims_by_card ON claims (card);
CREATE INDEX claims_by_priority ON claims (day, priority, card);
CREATE VIRTUAL TABLE search USING fts5 (words, content = '', tokenize = 'ascii', prefix = '1 2');
"""

_POSTS_2 = """
ALTER TABLE stills ADD COLUMN jpeg BLOB;
UPDATE stills SET jpeg = small_copy(key);
CREATE INDEX stills_without_a_copy ON stills (number) WHERE jpeg = x'';
CREATE INDEX stills_by_key ON stills (key);

CREATE TABLE bands (band INTEGER, item INTEGER, PRIMARY KEY (band, item)) WITHOUT ROWID;
INSERT OR IGNORE INTO bands SELECT value, item FROM wordings, json_each(bands_of(signature));

-- Copies of a picture may have been doctored. Only the files that look just alike share a `name`.
ALTER TABLE files ADD COLUMN words_problem TEXT;
ALTER TABLE files ADD COLUMN name TEXT;
UPDATE files SET name = key;
CREATE VIEW media AS SELECT *, key NOT IN (SELECT key FROM stills WHERE file = files.key) AS is_video FROM files;
CREATE TABLE showings (picture TEXT, item INTEGER, PRIMARY KEY (picture, item)) WITHOUT ROWID;
INSERT OR IGNORE INTO showings SELECT value, items.id FROM items, json_each(pictures);

-- `unread` lists the media that could not be read. `older` is the day on which a picture had another caption.
ALTER TABLE items ADD COLUMN unread TEXT;
ALTER TABLE items ADD COLUMN older TEXT;
UPDATE items SET line = line_of(text, iif(image_problem IS NULL, (
    SELECT json_group_array(name) FROM json_each(items.files) AS own JOIN media ON media.key = own.value
), json_array(key)));
CREATE TABLE removed (key TEXT PRIMARY KEY, successor TEXT) WITHOUT ROWID;

ALTER TABLE posts ADD COLUMN day TEXT;
UPDATE posts SET day = (SELECT day FROM items JOIN claims ON claims.id = claim WHERE items.id = item);

CREATE TABLE indexes (path TEXT PRIMARY KEY, version TEXT);
"""

_POSTS_3 = """
ALTER TABLE items ADD COLUMN picture_ignored INTEGER;
ALTER TABLE items ADD COLUMN matches TEXT;
UPDATE items SET matches = (
    SELECT claims.matches FROM claims JOIN items AS first USING (id) WHERE id = items.claim AND first.line = items.line
);

-- `score`, `match` and `older` are the signals by which a claim is ranked.
ALTER TABLE claims RENAME TO earlier_claims;
CREATE TABLE claims (
    id INTEGER PRIMARY KEY, card INTEGER, day TEXT, posts INTEGER, reach INTEGER,
    score REAL, match REAL, older INTEGER, why TEXT, text_encoder TEXT, vector BLOB
);
INSERT INTO claims SELECT
    id, card, day, posts, reach, p_fake,
    (SELECT coalesce(max(json_extract(value, '$.similarity')), 0) FROM json_each(items.matches)),
    (SELECT count(older) > 0 FROM items AS own WHERE own.claim = items.id), why, text_encoder, vector
FROM earlier_claims JOIN items USING (id);
DROP TABLE earlier_claims;
CREATE INDEX claims_by_card ON claims (card);
CREATE INDEX claims_by_score ON claims (day, score, card, posts, reach, match, older);

INSERT INTO search (search) VALUES ('delete-all');
INSERT INTO search (rowid, words) SELECT id, searchable(text) || ' ' || coalesce(
    (SELECT group_concat(searchable(files.words), ' ') FROM json_each(items.files) AS own
    JOIN files ON files.key = own.value), ''
) FROM items;
"""

_MARKS_1 = """
CREATE TABLE marks (id INTEGER PRIMARY KEY, item TEXT, label TEXT, who TEXT, at TEXT, settles INTEGER);
CREATE INDEX marks_by_item ON marks (item);
"""

_MARKS_2 = """
ALTER TABLE marks RENAME TO earlier_marks;
DROP INDEX marks_by_item;
CREATE TABLE marks (
    id INTEGER PRIMARY KEY, item TEXT, label TEXT, who TEXT, at TEXT, settles INTEGER,
    note TEXT, step TEXT, person TEXT, undoes INTEGER
);
CREATE INDEX marks_by_item ON marks (item);
CREATE INDEX marks_by_step ON marks (step);

-- Each person's last mark counts, unless it is a withdrawal. A settlement sets aside the marks before it.
CREATE VIEW last_marks AS SELECT * FROM marks AS mark WHERE label IS NOT NULL AND id = (
    SELECT max(id) FROM marks AS own WHERE item = mark.item AND person = mark.person AND undoes IS NULL
    AND NOT EXISTS (SELECT 1 FROM marks WHERE item = own.item AND undoes = own.id)
);
CREATE VIEW standing AS SELECT * FROM last_marks AS mark
WHERE NOT EXISTS (SELECT 1 FROM last_marks WHERE item = mark.item AND settles AND id > mark.id);

-- Someone who is unsure disagrees with no one, and "unsure" is last in the alphabet.
CREATE TABLE labels (item TEXT PRIMARY KEY, label TEXT, mark INTEGER, marks TEXT);
CREATE INDEX labels_by_mark ON labels (mark);
CREATE TRIGGER labels_follow_marks AFTER INSERT ON marks BEGIN
    DELETE FROM labels WHERE item = new.item;
    INSERT INTO labels SELECT
        item, iif(max(label = 'fake') AND max(label = 'real'), 'disputed', min(label)), max(id),
        json_group_array(json_array(id, label, who, at, settles, note, step))
    FROM standing WHERE item = new.item GROUP BY item;
END;

INSERT INTO marks SELECT *, '', who || at, person_of(who), NULL FROM earlier_marks ORDER BY id;
DROP TABLE earlier_marks;
"""

POSTS, MARKS = "posts.sqlite", "marks.sqlite"
MIGRATIONS = {POSTS: [_POSTS_1, _POSTS_2, _POSTS_3], MARKS: [_MARKS_1, _MARKS_2]}
"""A database's `user_version` is the number of its migrations that have run."""
