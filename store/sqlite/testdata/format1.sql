-- A database of format 1. Every later release must open it: never edit this file.
PRAGMA application_id = 1953261428;
PRAGMA user_version = 1;
CREATE TABLE records (
	key     BLOB    NOT NULL UNIQUE,
	version INTEGER NOT NULL,
	value   BLOB    NOT NULL
) STRICT;
INSERT INTO records VALUES (X'6100ff', 9223372036854775807, X'00fffe');
INSERT INTO records VALUES (X'656d707479', 1, X'');
INSERT INTO records VALUES (X'6772656574696e67', 42, X'68656c6c6f');
PRAGMA journal_mode = WAL;
