SELECT count(DISTINCT visitor) FROM clicks WHERE is_mobile;
