//! Fewer points that draw the same line.

/// Of each stretch of `width` on the x axis, keeps the lowest point, the highest and the last, so
/// no peak is lost. The first point stays too.
pub fn thin(points: &[(f64, f64)], width: f64) -> Vec<(f64, f64)> {
    let width = width.max(f64::MIN_POSITIVE);
    let mut kept = points[..points.len().min(1)].to_vec();
    let rest = &points[kept.len()..];
    for slot in rest.chunk_by(|a, b| (a.0 / width).floor() == (b.0 / width).floor()) {
        let (mut lowest, mut highest) = (0, 0);
        for (index, point) in slot.iter().enumerate() {
            if point.1 < slot[lowest].1 {
                lowest = index;
            } else if point.1 > slot[highest].1 {
                highest = index;
            }
        }
        let chosen = [lowest.min(highest), lowest.max(highest), slot.len() - 1];
        kept.extend(chosen.chunk_by(usize::eq).map(|same| slot[same[0]]));
    }
    kept
}
