-- +goose Up

-- In lower case, the name and all the descriptions and keywords that the package has
-- had, so that a search can pass over it without finding its newest version. NULL, as
-- when that would be too long, rules nothing out.
ALTER TABLE packages ADD COLUMN search_text text;
