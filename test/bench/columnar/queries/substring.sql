SELECT count(*), sum(bytes) FROM clicks WHERE url LIKE '%/garden/item/77%';
